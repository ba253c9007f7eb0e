-- The event ids that a user sent in the last 24 hours: one string, oldest first, with 6 bytes of
-- each id's SHA-1 and the 2 low bytes of the minute in which it came.

local MIN_IDS, MAX_IDS = 5000, 5500 -- cut back in steps, so that most writes only append
local SMALL = 2048 -- APPEND doubles a string's memory, so a small one is written whole
local SKEW = 60 -- minutes by which a new primary's clock may be behind
local minute

local function load_ids(user)
  minute = minute or math.floor(now() / 6e7) % 65536
  local held = call('GET', key(user, 'i')) or ''
  local first = #held > 8 * MAX_IDS and #held - 8 * MIN_IDS + 1 or 1
  while first < #held
    and (minute - struct.unpack('>I2', held, first + 6) + SKEW) % 65536 > DAY / 60 + SKEW do
    first = first + 8
  end
  return { held = string.sub(held, first), cut = first > 1, added = {}, seen = {} }
end

-- Remembers an id, and says whether it was known.
local function repeats(user, id)
  user.ids = user.ids or load_ids(user)
  local ids = user.ids
  local hash = struct.pack('>I6', tonumber(string.sub(redis.sha1hex(id), 1, 12), 16))
  if ids.seen[hash] or string.find(ids.held, hash, 1, true) then return true end
  ids.seen[hash] = true
  ids.added[#ids.added + 1] = hash .. struct.pack('>I2', minute)
  return false
end

local function save_ids(user)
  local ids = user.ids
  if not ids or #ids.added == 0 then return end
  if ids.cut or #ids.held < SMALL then
    call('SET', key(user, 'i'), ids.held .. table.concat(ids.added), 'EX', DAY)
  else
    call('APPEND', key(user, 'i'), table.concat(ids.added))
    call('EXPIRE', key(user, 'i'), DAY)
  end
end
