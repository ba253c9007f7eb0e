-- Starts every script, after SHARDS and SHARED, the key prefixes of keys.py.

local call = redis.call
local args = cmsgpack.unpack(ARGV[1])
local DAY = 86400

-- Microseconds since 1970, which a Lua number holds exactly.
local function now()
  local time = call('TIME')
  return time[1] * 1e6 + time[2]
end

-- Joins packed values into one msgpack array, so that Python decodes a reply in one call.
local function array(packed, length)
  return struct.pack('>BI4', 0xdd, length or #packed) .. table.concat(packed)
end
