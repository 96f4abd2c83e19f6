-- The gates that stand between a job and the broker, in the order in which they are asked. Each is a file in gates/.
--   try(job) takes what the job needs and returns nothing, or lines up and returns the wait list for it. It may end it.
--   release(job) gives back whatever the job holds of this gate.
--   check(resource) is the watchdog's: it frees what is held by no job, if that resource is this gate's.
--@include gates/time gates/pause gates/overlap gates/limits gates/turn
local GATES = {time_gate, pause_gate, overlap_gate, limits_gate, turn_gate}

-- Gives back what a job needs only for an attempt. It keeps its overlap lock.
local function step_back(job)
  limits_gate.release(job)
  turn_gate.release(job)
  job.pack = nil
end

local function release_all(job)
  for position = #GATES, 1, -1 do
    if job.holds then GATES[position].release(job) end
  end
  job.pack = nil
end

-- Has a job go through the gates again, from that moment on.
local function put_off(job, moment)
  step_back(job)
  wait_until(moment, job)
end

-- The one way past the gates: a job that has passed them needs its message made again. One that has started since has
-- used up its permits.
local function resend(job)
  if held(job, 'limits') and job.attempt and not held(job, 'turn') then return put_off(job, now) end
  move(job, State.UNSENT)
end
