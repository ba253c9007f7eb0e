-- The steps of a merge and of an erasure. Each stays in one shard and is safe to repeat.

local MAX_VISITORS = 1000
local steps = {}

function steps.read(user)
  return {
    call('LRANGE', user.history, '0', '-1'),
    call('ZRANGE', key(user, 'v'), '0', '-1'),
    now(),
  }
end

-- Adds what the user lacks of a visitor's entries, and returns how many that was.
-- `earlier` are the visitors that were merged into this one.
function steps.absorb(user, visitor, entries, earlier, time, cap, seconds)
  local added, copies, visitors = 0, {}, key(user, 'v')
  for _, entry in ipairs(entries) do
    copies[entry] = (copies[entry] or 0) + 1
    if not holds(user, entry, copies[entry]) and insert(user, entry, cap) then added = added + 1 end
  end
  for _, name in ipairs(earlier) do call('ZADD', visitors, time, name) end
  -- A visitor whose history has expired may still have events in the archive.
  if call('ZADD', visitors, time, visitor) == 1 or #entries > 0 then
    call('XADD', user.shard .. 'log', '*', 'merge', cmsgpack.pack({ visitor, user.name, time }))
  end
  call('ZREMRANGEBYRANK', visitors, 0, -MAX_VISITORS - 1)
  keep(user, seconds)
  return added
end

-- Removes only what was copied: an event that came meanwhile stays with the visitor.
function steps.release(visitor, entries)
  for _, entry in ipairs(entries) do call('LREM', visitor.history, '1', entry) end
end

function steps.erase(user)
  local time = now()
  call('XADD', user.shard .. 'log', '*', 'erase', cmsgpack.pack({ user.name, time }))
  call('HSET', user.shard .. 'erased', user.digest, time)
  call('DEL', user.history, key(user, 'i'), key(user, 't'), key(user, 'v'))
end

return steps[args[1]](open(args[2]), unpack(args, 3))
