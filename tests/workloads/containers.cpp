// SPDX-License-Identifier: GPL-2.0-or-later
// Something for a C++ compiler to work on: counts the words of its input in several ways.
#include <algorithm>
#include <deque>
#include <iostream>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

template <class Counts, class List> static void report(const std::vector<std::string> &words)
{
	Counts counts;

	for (const auto &word : words)
		counts[word]++;

	List rows(counts.begin(), counts.end());

	std::stable_sort(rows.begin(), rows.end(),
			 [](const auto &a, const auto &b) { return a.second > b.second; });
	for (const auto &row : rows)
		std::cout << row.first << ' ' << row.second << '\n';
}

template <class Number> static void report_all(const std::vector<std::string> &words)
{
	using Row = std::pair<std::string, Number>;

	report<std::map<std::string, Number>, std::vector<Row>>(words);
	report<std::unordered_map<std::string, Number>, std::deque<Row>>(words);
}

int main()
{
	std::vector<std::string> words(std::istream_iterator<std::string>(std::cin), {});

	report_all<int>(words);
	report_all<double>(words);
	std::cout << std::set<std::string>(words.begin(), words.end()).size() << '\n';
}
