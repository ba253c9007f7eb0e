-- One user's history. An entry is three msgpack values: time, item and behaviour.

local MAX_TIES = 1000

local function open(name)
  local digest = redis.sha1hex(name)
  local shard = SHARDS[tonumber(string.sub(digest, 1, 1), 16) + 1]
  return { name = name, digest = digest, shard = shard, history = shard .. 'h:' .. name }
end

local function key(user, kind)
  return user.shard .. kind .. ':' .. user.name
end

local function time_of(entry)
  return entry and (struct.unpack('>I8', entry, 2)) or 0
end

local function newest(user)
  user.newest = user.newest or time_of(call('LINDEX', user.history, '-1'))
  return user.newest
end

local function oldest(user)
  return time_of(call('LINDEX', user.history, '0'))
end

-- Whether the user already has this many copies of an entry.
local function holds(user, entry, copies)
  local time = time_of(entry)
  if time > newest(user) then return false end
  local found = #call('LPOS', user.history, entry, 'COUNT', '0')
  if found < copies and time == oldest(user) then
    found = found + #call('LPOS', key(user, 't'), entry, 'COUNT', '0')
  end
  return found >= copies
end

-- An entry that ties with the oldest time would get in again if it were sent again, and push out
-- a later one, so it is remembered for a while.
local function drop_oldest(user)
  local entry = call('LPOP', user.history)
  if time_of(entry) == oldest(user) then
    local ties = key(user, 't')
    if call('RPUSH', ties, entry) > MAX_TIES then call('LPOP', ties) end
    call('EXPIRE', ties, DAY)
  end
end

-- Puts an entry after all that are no later. False if it is older than all of a full history.
local function insert(user, entry, cap)
  local time, length = time_of(entry), nil
  if time >= newest(user) then
    length = call('RPUSH', user.history, entry)
    user.newest = time
  elseif time < oldest(user) and call('LLEN', user.history) >= cap then
    return false
  else
    local entries = call('LRANGE', user.history, '0', '-1')
    local at = #entries
    while at > 1 and time_of(entries[at - 1]) > time do at = at - 1 end
    length = call('LINSERT', user.history, 'BEFORE', entries[at], entry)
  end
  for _ = cap + 1, length do drop_oldest(user) end
  return true
end

local function keep(user, seconds)
  call('EXPIRE', user.history, seconds)
  call('EXPIRE', key(user, 'v'), seconds)
end
