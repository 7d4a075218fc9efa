-- Allocates trees, sorts with a callback, matches patterns, calls metamethods and compiles source text.
local results = {}

local function build_tree(depth)
  if depth == 0 then return {} end
  return { build_tree(depth - 1), build_tree(depth - 1) }
end
local function count_nodes(tree)
  return tree[1] and 1 + count_nodes(tree[1]) + count_nodes(tree[2]) or 1
end
for _ = 1, 30 do results[#results + 1] = count_nodes(build_tree(12)) end

local words = {}
for index = 1, 50000 do words[index] = string.format("w%x", index * 2654435761 % 1000003) end
table.sort(words, function(left, right) return left > right end)
local text = table.concat(words, " ")
local counts = {}
for prefix, suffix in text:gmatch("w(%x)(%x*)") do counts[prefix] = (counts[prefix] or 0) + #suffix end
results[#results + 1] = counts.a
results[#results + 1] = #text:gsub("%d+", function(digits) return digits:reverse() .. "_" end)

local Vector = {}
Vector.__index = Vector
local function create_vector(x, y) return setmetatable({ x = x, y = y }, Vector) end
function Vector.__add(left, right) return create_vector(left.x + right.x, left.y + right.y) end
function Vector:compute_norm() return self.x * self.x + self.y * self.y end
local total = create_vector(0, 0)
for index = 1, 150000 do total = total + create_vector(index % 7, total:compute_norm() % 5) end
results[#results + 1] = total:compute_norm()

local sum = 0
for index = 1, 10000 do
  sum = load(("local a = ... if a %% 2 == 0 then return a + %d else return (a * 3 + 1) %% 1009 end"):format(index))(sum)
end
results[#results + 1] = sum

return table.concat(results, ",")
