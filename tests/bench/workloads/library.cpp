// SPDX-License-Identifier: GPL-2.0-or-later
// Work for a C++ compiler: the standard library's templates, instantiated for several types.
#include <algorithm>
#include <deque>
#include <functional>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

template <typename Key> struct Index {
	using Value = std::variant<long, std::string, std::vector<Key>>;

	std::map<Key, Value> ordered;
	std::unordered_map<Key, std::shared_ptr<Value>> hashed;
	std::deque<std::function<bool(const Key &)>> filters;

	std::string describe(std::vector<Key> keys)
	{
		std::ostringstream text;

		std::stable_sort(keys.begin(), keys.end());
		filters.push_back([first = keys.front()](const Key &key) { return key != first; });
		for (const Key &key : std::multiset<Key>(keys.begin(), keys.end())) {
			if (std::all_of(filters.begin(), filters.end(),
					[&](const auto &passes) { return passes(key); }))
				ordered[key] = keys;
			hashed[key] = std::make_shared<Value>(ordered[key]);
			text << key << ' ' << hashed[key]->index() << '\n';
		}
		std::sort(keys.rbegin(), keys.rend());
		text << std::accumulate(keys.begin(), keys.end(), Key{});
		return text.str();
	}
};

int main(int argc, char **argv)
{
	std::cout << Index<std::string>().describe({ argv, argv + argc })
		  << Index<int>().describe({ argc, 2, 3 })
		  << Index<double>().describe({ 1.5, double(argc) });
}
