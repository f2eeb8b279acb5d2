-- SPDX-License-Identifier: GPL-2.0-or-later
-- Calls, floating point, sorting, strings and garbage, in rounds. Usage: SEED ROUNDS
math.randomseed(tonumber(arg[1]))

local function fibonacci(n)
  return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
end

local function tree(depth)
  return depth == 0 and {} or { tree(depth - 1), tree(depth - 1) }
end

local function escapes(x, y)
  local a, b = 0, 0
  for step = 1, 50 do
    a, b = a * a - b * b + x, 2 * a * b + y
    if a * a + b * b > 4 then return step end
  end
  return 0
end

local sum = 0
for _ = 1, tonumber(arg[2]) do
  local numbers, words, counts = {}, {}, {}
  for i = 1, 20000 do
    numbers[i] = math.random(1000000)
    words[i] = "w" .. numbers[i] % 997
    sum = sum + escapes(math.random() * 3 - 2, math.random() * 2 - 1)
  end
  table.sort(numbers, function(a, b) return a > b end)
  for word in table.concat(words, " "):gmatch("%w+") do
    counts[word] = (counts[word] or 0) + 1
  end
  sum = sum + fibonacci(26) + #tree(14) + numbers[1] + (counts.w1 or 0)
end
print(sum)
