-- What all workers share: the format's version, the catalogue, the trends and the counters.

local ITEMS, VERSIONS = SHARED .. 'items', SHARED .. 'item-versions'
local TRENDS, SNAPSHOT = SHARED .. 'trends', SHARED .. 'snapshot'
local SNAPSHOTTING, CREDITED = SHARED .. 'snapshotting', SHARED .. 'credited'
local PAGE_ITEMS, PAGE_BATCHES = 2000, 64
local SNAPSHOT_BATCHES, SNAPSHOT_BYTES = 1000, 4e6 -- either is reason enough for a new one
local MAX_CREDITED = 100000
local steps = {}

function steps.check(format)
  if not redis.REDIS_VERSION_NUM then return { 0 } end -- before Redis 7.0
  local stored = call('GET', KEYS[1])
  if not stored then call('SET', KEYS[1], format) end
  return { 1, stored }
end

-- Versions follow the clock, so they go on rising in a Redis that lost its last writes.
function steps.put_items(updates)
  local version = math.max(now(), tonumber(call('ZRANGE', VERSIONS, -1, -1, 'WITHSCORES')[2]) or 0)
  for item, update in pairs(cjson.decode(updates)) do
    local held = call('HGET', ITEMS, item)
    local fields, changed = cjson.decode(held or '{}'), not held
    for name, value in pairs(update) do
      changed = changed or fields[name] ~= value
      fields[name] = value
    end
    if changed then
      version = version + 1
      call('HSET', ITEMS, item, cjson.encode(fields))
      call('ZADD', VERSIONS, version, item)
    end
  end
end

function steps.items(after)
  local items = call('ZRANGE', VERSIONS, after + 1, '+inf', 'BYSCORE', 'LIMIT', 0, PAGE_ITEMS)
  if #items == 0 then return { '{}', after, 0 } end
  local members = call('HMGET', ITEMS, unpack(items))
  for i, item in ipairs(items) do members[i] = cjson.encode(item) .. ':' .. (members[i] or '{}') end
  local version = tonumber(call('ZSCORE', VERSIONS, items[#items]))
  return { '{' .. table.concat(members, ',') .. '}', version, #items == PAGE_ITEMS and 1 or 0 }
end

local function counts_key(minute)
  return SHARED .. 'counts:' .. minute
end

function steps.counters(minutes)
  local last, series = math.floor(now() / 6e7), {}
  for minute = last - minutes + 1, last do
    local counts = call('HGETALL', counts_key(minute))
    if #counts > 0 then series[#series + 1] = { minute, counts } end
  end
  return series
end

-- A worker sends a delivery again until it sees a reply, so each carries a number. A copy that was
-- given up on may arrive after later deliveries.
local function deliver(worker, number, batches, counts, credits)
  local sent = SHARED .. 'sent:' .. worker
  if number <= (tonumber(call('GET', sent)) or 0) then return end
  call('SET', sent, number, 'EX', 3600)
  for _, batch in ipairs(batches) do
    call('XADD', TRENDS, '*', 'batch', batch)
    call('HINCRBY', SNAPSHOT, 'batches', 1)
    call('HINCRBY', SNAPSHOT, 'bytes', #batch)
  end
  local time = now()
  local minute = counts_key(math.floor(time / 6e7))
  for name, count in pairs(counts) do call('HINCRBY', minute, name, count) end
  for _, credit in ipairs(credits) do
    local digest = string.sub(redis.sha1hex(cmsgpack.pack(credit)), 1, 14)
    if call('ZADD', CREDITED, time, digest) == 1 then call('HINCRBY', minute, credit[2], 1) end
  end
  call('EXPIRE', minute, DAY)
  call('ZREMRANGEBYRANK', CREDITED, 0, -MAX_CREDITED - 1)
end

-- An erasure calls for a snapshot at once, after which the stream can go.
function steps.forget(batch)
  call('HSET', SNAPSHOT, 'erasure', call('XADD', TRENDS, '*', 'batch', batch))
end

local function in_stream(position)
  return #call('XRANGE', TRENDS, position, position) == 1
end

-- A worker can go on from its position only while the stream has it. Otherwise the stream was
-- trimmed past it, or emptied, or this is a replica that never got that far.
function steps.refresh(position, catalog_version, delivery)
  if delivery then deliver(unpack(delivery)) end
  local saved, batches_since, bytes_since, erasure =
    unpack(call('HMGET', SNAPSHOT, 'position', 'batches', 'bytes', 'erasure'))
  saved = saved or '0-0'
  local snapshot = false
  if position ~= saved and not in_stream(position) then
    position, snapshot = saved, call('HGET', SNAPSHOT, 'trends') or ''
  end
  local batches = {}
  for i, entry in ipairs(call('XRANGE', TRENDS, '(' .. position, '+', 'COUNT', PAGE_BATCHES)) do
    position, batches[i] = entry[1], entry[2][2]
  end
  local more = #batches == PAGE_BATCHES
  local due = not more
    and (erasure
      or (tonumber(batches_since) or 0) >= SNAPSHOT_BATCHES
      or (tonumber(bytes_since) or 0) >= SNAPSHOT_BYTES)
    and call('SET', SNAPSHOTTING, '', 'NX', 'EX', 30)
  return { position, snapshot, batches, more, due and 1, steps.items(catalog_version) }
end

-- The stream keeps what followed the previous snapshot, for workers that are a little behind.
function steps.save(position, trends)
  local previous = call('HGET', SNAPSHOT, 'position') or '0-0'
  if in_stream(position) and #call('XRANGE', TRENDS, '(' .. previous, position, 'COUNT', 1) == 1 then
    call('HSET', SNAPSHOT, 'position', position, 'trends', trends, 'batches', 0, 'bytes', 0)
    call('XTRIM', TRENDS, 'MINID', previous)
    local erasure = call('HGET', SNAPSHOT, 'erasure')
    if erasure and #call('XRANGE', TRENDS, erasure, position, 'COUNT', 1) == 1 then
      call('XTRIM', TRENDS, 'MINID', position)
      call('XDEL', TRENDS, position)
      call('HDEL', SNAPSHOT, 'erasure')
    end
  end
  call('DEL', SNAPSHOTTING)
end

return steps[args[1]](unpack(args, 2))
