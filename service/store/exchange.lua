-- Stores events in order, each with its entry in the log, and then reads histories.
-- Returns one byte per event (see Outcome in store.py) and the histories as msgpack.

local STORED, LATE, DUPLICATE, ERASED, REFUSED = '\0', '\1', '\2', '\3', '\4'
local writes, reads, cap, seconds, max_log = unpack(args)
seconds = tostring(seconds)

local users, shards, full = {}, {}, false
for _, event in ipairs(writes) do
  if not users[event[1]] then
    local user = open(event[1])
    users[user.name] = user
    local shard = shards[user.shard]
    if not shard then
      shard = { log = user.shard .. 'log', erased = user.shard .. 'erased' }
      shards[user.shard] = shard
      full = full or call('XLEN', shard.log) >= max_log
    end
    user.log = shard.log
    user.erased = tonumber(call('HGET', shard.erased, user.digest)) or 0
  end
end

-- An import adds `copies`, the count of equal events in its log up to this one, so that a second
-- import finds its duplicates even when their ids are forgotten.
local function store(name, item, behavior, time, timed, id, list, copies)
  local user = users[name]
  if timed and time <= user.erased then return ERASED end
  if id and repeats(user, id) then return DUPLICATE end
  local entry = struct.pack('>BI8', 0xcf, time) .. cmsgpack.pack(item, behavior)
  if (copies or timed and not id) and holds(user, entry, copies or 1) then return DUPLICATE end
  local record = '\151' .. cmsgpack.pack(name, item, behavior, time, timed, id, list) -- 7 values
  call('XADD', user.log, '*', 'event', record)
  user.written = true
  return insert(user, entry, cap) and STORED or LATE
end

local outcomes = {}
for i, event in ipairs(writes) do
  outcomes[i] = full and REFUSED or store(unpack(event, 1, 8))
end
for _, user in pairs(users) do
  if user.written then keep(user, seconds) end
  save_ids(user)
end

local histories = {}
for i, name in ipairs(reads) do
  local entries = call('LRANGE', (users[name] or open(name)).history, '0', '-1')
  histories[i] = array(entries, 3 * #entries)
end
return { table.concat(outcomes), array(histories) }
