-- Admits a request to an LLM gateway: every limit of every payer is charged, or none.
-- A payer has buckets of requests and tokens and a budget packed in one string, and leases in a sorted set.
-- KEYS: the request's receipt, then a string and a sorted set for each payer.
-- ARGV: the request's ID, its estimate of tokens, then for each payer its requests a day,
-- tokens a minute, budget for 30 days, and concurrent requests.
local DAY, MINUTE, PERIOD, LEASE, RECEIPT = 86400000, 60000, 2592000000, 120000, 900000
local call, max, floor, ceil = redis.call, math.max, math.floor, math.ceil
local t = call('TIME')
local now = t[1] * 1000 + floor(t[2] / 1000)
local id = ARGV[1]

-- A request that is sent again is charged nothing.
local first = call('SET', KEYS[1], ARGV[2], 'NX', 'PX', RECEIPT)
local cost, estimate = first and 1 or 0, first and tonumber(ARGV[2]) or 0

-- The verdict is the longest wait, or else the least room.
local limit, remaining, wait, reset = 0, math.huge, 0, 0
local function consider(size, room, retry, ends)
  if retry > wait or (wait == 0 and room < remaining) then
    limit, remaining, wait, reset = size, room, retry, ends
  end
end
local function bucket(level, elapsed, size, window, charge)
  local perUnit = window / size
  level = max(0, level - elapsed / perUnit)
  local after = level + charge
  if after > size then
    consider(size, max(0, floor(size - level)), ceil((after - size) * perUnit), now + ceil(level * perUnit))
  else
    consider(size, floor(size - after), 0, now + ceil(after * perUnit))
  end
  return after
end

local states = {}
for i = 1, (#KEYS - 1) / 2 do
  local stored = call('GET', KEYS[2 * i])
  local at, requests, tokens, spent, ends = now, 0, 0, 0, 0
  if stored then at, requests, tokens, spent, ends = struct.unpack('ddddd', stored) end
  requests = bucket(requests, now - at, tonumber(ARGV[4 * i - 1]), DAY, cost)
  tokens = bucket(tokens, now - at, tonumber(ARGV[4 * i]), MINUTE, estimate)

  local budget = tonumber(ARGV[4 * i + 1])
  if ends <= now then spent, ends = 0, now + PERIOD end
  consider(budget, max(0, budget - spent), first and spent >= budget and ends - now or 0, ends)

  local leases, most = KEYS[2 * i + 1], tonumber(ARGV[4 * i + 2])
  local held = call('ZCARD', leases)
  if held > 0 then held = held - call('ZREMRANGEBYSCORE', leases, '-inf', now) end
  if held + cost > most then
    consider(most, 0, call('ZRANGE', leases, 0, 0, 'WITHSCORES')[2] - now, now + LEASE)
  else
    consider(most, most - held - cost, 0, now + LEASE)
  end
  states[i] = struct.pack('ddddd', now, requests, tokens, spent, ends)
end

if wait > 0 then
  if first then call('DEL', KEYS[1]) end
  return {0, limit, remaining, wait, reset}
end
if first then
  for i, state in ipairs(states) do
    call('SET', KEYS[2 * i], state, 'PX', PERIOD)
    call('ZADD', KEYS[2 * i + 1], now + LEASE, id)
    call('PEXPIRE', KEYS[2 * i + 1], LEASE)
  end
end
return {1, limit, remaining, 0, reset}
