-- A parallel step's hash `results:<name>` has its `step`, each item that is still to do by its number, and what each
-- of the others gave by "r" and its number. It belongs to the flow's checkpoint: a retry inherits both.
--@include jobs
local function results_key(job)
  return 'results:' .. (job.results or '')
end

local function drop_results(job)
  if job.results then call('UNLINK', results_key(job)) end
  job.results, job.results_size = nil, nil
end

-- Returns false if the step's results would be too large with this one.
local function save_result(child, text)
  local flow = job_by(child.parent)
  if not (flow and flow.results) then return true end
  if not UNFINISHED[flow.state] and call('HEXISTS', results_key(flow), 'step') == 0 then return true end
  local size = (flow.results_size or 0) + #text
  if size > Limit.LARGEST_ITEMS then return false end
  touch(flow)
  flow.results_size = size
  commit('HSET', results_key(flow), {'r' .. child.item, text})
  commit('HDEL', results_key(flow), {child.item})
  return true
end
