// SPDX-License-Identifier: GPL-2.0-or-later
// The guide's slow program: counts distinct words by a linear search, or with -DFIXED by hashing.
#include <algorithm>
#include <cstdio>
#include <string>
#include <unordered_set>
#include <vector>

using Words = std::vector<std::string>;

[[gnu::noinline]] static Words make_words(int count)
{
	Words words;

	for (int i = 0; i < count; i++)
		words.push_back("word" + std::to_string(i % 500));
	return words;
}

[[gnu::noinline]] static size_t count_distinct(const Words &words)
{
#ifdef FIXED
	std::unordered_set<std::string> seen(words.begin(), words.end());
#else
	Words seen;

	for (const auto &word : words)
		if (std::find(seen.begin(), seen.end(), word) == seen.end())
			seen.push_back(word);
#endif
	return seen.size();
}

int main()
{
	std::printf("%zu distinct words\n", count_distinct(make_words(300000)));
}
