-- A lane holds one unfinished job at a time; others wait in its line, oldest slot first.
-- The holder's record is the truth, so a lane whose holder has ended or vanished is free.
--@include jobs pauses
local holders, taken = {}, {}

local function load_lanes(lanes)
  local ids = {}
  for position, id in ipairs(bulk('HMGET', 'lanes', lanes)) do
    if holders[lanes[position]] == nil then holders[lanes[position]] = id end
    if id then ids[#ids + 1] = id end
  end
  load_jobs(ids)
end

local function lane_of(job)
  return job.parent and job.routine .. '\t' .. job.agent or job.routine
end

local function holder_of(lane)
  if holders[lane] == nil then load_lanes({lane}) end
  local job = holders[lane] and job_by(holders[lane])
  return job and UNFINISHED[job.state] and job.state ~= 'fanned' and job
end

local function set_holder(lane, id)
  holders[lane], taken[lane] = id, true
end

local function take_lane(job)
  job.lane = true
  set_holder(lane_of(job), job.id)
end

local function place_in(line, job)
  return line .. '\n' .. digits(job.slot) .. job.id
end

local function block(job, line)
  move(job, 'blocked')
  job.line = line
  call('ZADD', P .. 'lines', 0, place_in(line, job))
end

local function leave_line(job)
  if job.line then call('ZREM', P .. 'lines', place_in(job.line, job)) end
  job.line = nil
end

local function first_in(line)
  while true do
    local place = call('ZRANGEBYLEX', P .. 'lines', '[' .. line .. '\n', '(' .. line .. '\v', 'LIMIT', 0, 1)[1]
    if not place then return nil end
    local job = job_by(string.sub(place, #line + 15))
    if job and job.state == 'blocked' then return job end
    call('ZREM', P .. 'lines', place)
  end
end

local function unblock(job)
  if not job then return end
  if job.line == lane_of(job) then take_lane(job) end
  leave_line(job)
  move(job, 'unsent')
end

local function free_lane(job)
  if not job.lane then return end
  job.lane = nil
  local lane = lane_of(job)
  if holders[lane] == nil then holders[lane] = call('HGET', P .. 'lanes', lane) end
  if holders[lane] == job.id then
    set_holder(lane, false)
    unblock(first_in(lane))
  end
end

-- The cap on an agent's running jobs is a set of seats, with a line named after the agent.
local function seats_taken(agent)
  local seated = 0
  for _, seat in ipairs(call('ZRANGEBYLEX', P .. 'seats', '[' .. agent .. '\t', '(' .. agent .. '\n')) do
    local job = job_by(string.sub(seat, #agent + 2))
    if job and job.state == 'running' then seated = seated + 1 else call('ZREM', P .. 'seats', seat) end
  end
  return seated
end

local function free_seat(job)
  if not job.seated then return end
  job.seated = nil
  call('ZREM', P .. 'seats', job.agent .. '\t' .. job.id)
  unblock(first_in('\t' .. job.agent))
end

closers[#closers + 1] = function()
  local held, freed = {}, {}
  for lane in pairs(taken) do
    if holders[lane] then
      held[#held + 1] = lane
      held[#held + 1] = holders[lane]
    else
      freed[#freed + 1] = lane
    end
  end
  bulk('HSET', 'lanes', held)
  bulk('HDEL', 'lanes', freed)
end
