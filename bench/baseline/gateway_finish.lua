-- Settles a request that gateway_check.lua admitted, and ends its leases. Sending it twice charges once.
-- KEYS: as there. ARGV: the request's ID, its true tokens, its price, then each payer's tokens a minute.
local MINUTE, PERIOD, RECEIPT = 60000, 2592000000, 900000
local call, max = redis.call, math.max
local payers = (#KEYS - 1) / 2
local estimate = call('SET', KEYS[1], 'settled', 'XX', 'GET', 'PX', RECEIPT)
if not estimate then return 0 end
if estimate == 'settled' then return payers end

local t = call('TIME')
local now = t[1] * 1000 + math.floor(t[2] / 1000)
local extra, price = ARGV[2] - estimate, tonumber(ARGV[3])
for i = 1, payers do
  local at, requests, tokens, spent, ends = struct.unpack('ddddd', call('GET', KEYS[2 * i]))
  -- The level is that at the time 'at', so what has drained since is still in it.
  local drained = (now - at) * ARGV[3 + i] / MINUTE
  tokens = max(0, max(0, tokens - drained) + extra) + drained
  if ends <= now then spent, ends = 0, now + PERIOD end
  call('SET', KEYS[2 * i], struct.pack('ddddd', at, requests, tokens, spent + price, ends), 'PX', PERIOD)
  call('ZREM', KEYS[2 * i + 1], ARGV[1])
end
return payers
