-- "http-request lua.rlserver ADDRESS PORT" asks rlserver's /auth about a request. It sets
-- txn.rl_status, which is 503 if there is no answer, and a variable for each limit header.

local token = os.getenv("RLSERVER_TOKEN") or ""
local not_passed_on = { ["connection"] = true, ["content-length"] = true, ["transfer-encoding"] = true, ["expect"] = true, ["host"] = true }

-- A value stays on its line, whatever bytes it has.
local function header(name, value)
  return name .. ": " .. (value or ""):gsub("%c", " ") .. "\r\n"
end

local function question(txn)
  local lines = { "GET /auth HTTP/1.0\r\n" }
  for name, value in txn.f:req_hdrs():gmatch("([^:\r\n]+): ([^\r\n]*)") do
    if not not_passed_on[name] then
      lines[#lines + 1] = header(name, value)
    end
  end
  -- rlserver reads the last of each of these, so a visitor's own do not count.
  return table.concat(lines)
    .. header("X-Forwarded-For", txn.f:src())
    .. header("X-Forwarded-Method", txn.f:method())
    .. header("X-Forwarded-Uri", txn.f:url())
    .. header("X-Forwarded-Host", txn.f:req_fhdr("host"))
    .. header("Rlserver-Token", token) .. "\r\n"
end

core.register_action("rlserver", { "http-req" }, function(txn, address, port)
  local socket = core.tcp()
  socket:settimeout(1)
  local answer = socket:connect(address, tonumber(port)) and socket:send(question(txn)) and socket:receive("*a") or ""
  socket:close()
  txn:set_var("txn.rl_status", tonumber(answer:match("^HTTP/1%.%d (%d+)")) or 503)
  for name, value in answer:gmatch("\n([%a-]+): (%d+)\r") do
    txn:set_var("txn." .. name:lower():gsub("-", "_"), value, true) -- only those that haproxy.cfg names
  end
end, 2)
