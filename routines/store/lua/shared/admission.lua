-- Lets a job go to the broker, or has it wait at the first gate that is closed to it.
--@include endings zones
local SEND_WITHIN = math.floor(settings.lease / 2)
local let_go = {}
local caller_sends  -- Set by a script whose caller sends jobs: says whether it sends this one. Beats send the rest.

-- A job that is skipped after waiting was no run. The one that used up `max_runs` knows where the timer stopped.
local function settle_count(job)
  local routine = job.routine
  if job.attempt or generation_of(call('HGET', 'routines', routine)) ~= job.gen then return end
  if job.zones then
    if job.state ~= State.SKIPPED then return end
    job.counted = nil
    count_runs(routine, job.zones, -1, 0)
    return look_again(routine, call('HGET', 'routines', routine))
  end
  local runs = call('HINCRBY', 'runs', routine, job.state == State.SKIPPED and -1 or 0)
  if job.state == State.SKIPPED then job.counted = nil end
  local policy = policy_for(job)
  local is_parked = tonumber(call('ZSCORE', 'timers', routine)) == math.huge
  local slot = tonumber(job.next_slot)
  local is_wanted = slot and policy.enabled ~= false and slot <= (policy['end'] or math.huge)
  if is_parked and is_wanted and runs < (policy.max_runs or 0) then call('ZADD', 'timers', job.next_slot, routine) end
end

-- Ends a job that is no longer wanted, and returns true if so.
local function withdraw(job)
  local entry, objection = entry_for(job)
  local has_stored_agent = job.agent and (not job.parent or (job_by(job.parent) or {}).stored_agents)
  local is_unstarted = not (job.attempt or job.saved or job.children or job.item)
  local reason = objection or is_unstarted and (
    not job.trigger and policy_for(job).enabled == false and 'disabled'
    or (not job.trigger or job.parent) and has_stored_agent and why_inactive(job.agent)
  )
  if reason == 'inactive' then reason = Name.SWITCHED_OFF end
  if reason then end_job(job, objection and State.REFUSED or State.SKIPPED, reason) end
  return reason
end

local function pass_gates(job)
  for position = 1, #GATES do
    local gate = GATES[position]
    local list = gate.try(job)
    if job.state ~= 'new' and not UNFINISHED[job.state] then return end
    if list and gate ~= turn_gate and job.holds then step_back(job) end
    if list == 'time' then return wait_until(job.due, job) end
    if list then return wait_in(list, job) end
  end
  local is_sent, since = caller_sends and caller_sends(job), job.state == State.UNSENT and job.since
  stop_waiting(job)
  move(job, State.UNSENT, is_sent and now + SEND_WITHIN or now)
  job.since = since or now
  if is_sent then let_go[#let_go + 1] = job end
end

local function admit(job)
  local is_fresh = job.state == 'new' and not job.parent  -- Its maker has just seen to it that it is wanted.
  if is_fresh or not withdraw(job) then pass_gates(job) end
  if job.counted then settle_count(job) end
end

local function send_all()
  return true
end

-- What a sender needs to know of a job, as `Ready` in `store/jobs.py`. A router may answer differently each time,
-- so only a few times is the sender asked to check the queue.
local function as_ready(job)
  local pack = pack_size_of(job)
  local is_packed_async = pack > 1 and is_async(job) or nil
  -- A plain job of a pack begins long after it is started, which would upset a rate.
  if held(job, 'limits') and not is_packed_async and limits_gate.has_rate(job) then pack = 1 end
  return {
    id = job.id, kind = job.kind, routine = job.routine, agent = job.agent, retries = job.retries, pack = pack,
    is_async = is_packed_async, queue = (job.reroutes or 0) < 3 and (held(job, 'turn') or job).queue or nil,
    call = job.call, revision = job.revision,
  }
end

local function ready_jobs()
  local ready = {}
  for _, job in ipairs(let_go) do
    if job.state == State.UNSENT then ready[#ready + 1] = as_ready(job) end  -- A later one may have replaced it.
  end
  return ready
end
