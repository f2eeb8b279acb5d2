// SPDX-License-Identifier: GPL-2.0-or-later
/*
 * Usage: shapes MILLISECONDS
 *
 * Everyday C++: virtual calls, containers, strings, std::function, exceptions and a thread.
 * tests/vm/test_module_stacks.py lists the ways through the functions that begin with "own_".
 */
#include <algorithm>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

/* The empty statement after a call keeps it from becoming a jump. */
#define OWN extern "C" __attribute__((noipa))
#define STAY() __asm__ volatile("")

static volatile double sink;

OWN double own_measure(int sides)
{
	double area = 0;

	for (int i = 1; i < 200 * sides; i++)
		area += 1.0 / i;
	return area;
}

struct Shape {
	virtual ~Shape() = default;
	virtual double area() const = 0;
};

template <int Sides> struct Polygon : Shape {
	double area() const override
	{
		return own_measure(Sides) + 1;
	}
};

OWN void own_shapes()
{
	std::vector<std::unique_ptr<Shape> > shapes;

	for (int i = 0; i < 20; i++) {
		shapes.push_back(std::make_unique<Polygon<3> >());
		shapes.push_back(std::make_unique<Polygon<8> >());
	}
	for (const auto &shape : shapes)
		sink = shape->area();
}

OWN bool own_less(const std::string &one, const std::string &other)
{
	return one < other;
}

OWN void own_sort()
{
	std::map<std::string, int> counts;
	std::vector<std::string> words;

	for (unsigned int i = 0; i < 500; i++)
		counts["a word too long to be inline " + std::to_string(i * 2654435761U)]++;
	for (const auto &entry : counts)
		words.emplace_back(entry.first.rbegin(), entry.first.rend());
	std::sort(words.begin(), words.end(), own_less);
}

OWN void own_throw()
{
	throw std::runtime_error("thrown");
}

OWN void own_catch()
{
	try {
		own_throw();
	} catch (const std::exception &) {
		sink = own_measure(1);
	}
}

OWN void own_repeat(int milliseconds, const std::function<void()> &work)
{
	auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);

	while (std::chrono::steady_clock::now() < end)
		work();
}

OWN void own_thread(int milliseconds)
{
	own_repeat(milliseconds, own_sort);
	STAY();
}

int main(int, char **argv)
{
	int milliseconds = std::stoi(argv[1]);

	own_repeat(milliseconds, [] {
		own_shapes();
		own_sort();
		own_catch();
		STAY();
	});
	std::thread(own_thread, milliseconds).join();
}
