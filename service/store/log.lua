-- The logs in KEYS, as the archiver and the metrics see them.

local steps = {}

-- The number of entries that wait, and the age of the oldest in milliseconds.
function steps.measure()
  local count, age, time = 0, 0, now() / 1000
  for _, log in ipairs(KEYS) do
    count = count + call('XLEN', log)
    for _, entry in ipairs(call('XRANGE', log, '-', '+', 'COUNT', 1)) do
      age = math.max(age, time - string.match(entry[1], '%d+'))
    end
  end
  return { count, age }
end

-- The entries after one, as a flat msgpack array of position, kind and record.
function steps.read(after, count)
  local rows = {}
  for i, entry in ipairs(call('XRANGE', KEYS[1], '(' .. after, '+', 'COUNT', count)) do
    rows[i] = cmsgpack.pack(entry[1], entry[2][1]) .. entry[2][2]
  end
  return array(rows, 3 * #rows)
end

-- Removes an entry and all before it, unless this server never had it.
function steps.trim(last)
  if #call('XRANGE', KEYS[1], last, last) == 1 then
    call('XTRIM', KEYS[1], 'MINID', last)
    call('XTRIM', KEYS[1], 'MAXLEN', call('XLEN', KEYS[1]) - 1)
  end
end

-- Takes or renews the right to archive for some seconds, or with 0 gives it up.
-- Returns who has it.
function steps.lease(owner, seconds)
  local lease = SHARED .. 'archiving'
  local holder = call('GET', lease) or owner
  if holder == owner then
    call('SET', lease, owner)
    call('EXPIRE', lease, seconds)
  end
  return holder
end

return steps[args[1]](unpack(args, 2))
