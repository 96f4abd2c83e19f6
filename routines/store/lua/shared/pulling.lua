-- A process that runs async jobs fills its free places with its queue's next ones, which then need no message.
--@include serving
local MOST_PASSED_OVER = 50  -- Wait lists. Past these it is not async jobs' turn.
local ASKS_AGAIN_WITHIN = 150  -- Milliseconds.

-- Takes jobs whose messages have waited so long that no process can be free for them.
local function pull_sent(puller, waited, found)
  local ids = puller.free > 0 and oldest('window:' .. puller.queue, now - waited, puller.free + MOST_PASSED_OVER) or {}
  load_jobs(ids)
  for _, id in ipairs(ids) do
    local job = jobs[id]
    if job and job.state == State.QUEUED and not puller.taken[job] and turn_gate.can_pull(job) then
      job.is_pulled, puller.taken[job], puller.free, found[#found + 1] = true, true, puller.free - 1, job
    end
  end
end

-- `puller` is a `Pull`, as `store/jobs.py` declares it. Returns the jobs that it is to start.
local function pull(puller, token)
  local window, found = window_of(puller.queue), {}
  puller.taken, turn_gate.puller, budget = {}, puller, 2 * puller.free + MOST_PASSED_OVER
  caller_sends = function(job) return puller.taken[job] end
  pull_sent(puller, 1000, found)
  if puller.free > 0 and is_awaited(window.resource) then
    serve(window.resource, function(list, offset)
      if offset >= MOST_PASSED_OVER then puller.has_passed_over = true end
      if puller.free == 0 or offset >= MOST_PASSED_OVER then return nil end
      return string.sub(list, #window.resource + 1, #window.resource + 7) == '\tpacks\t'
    end)
  end
  pull_sent(puller, 100, found)
  for _, job in ipairs(let_go) do found[#found + 1] = job end

  -- While it has room and will ask again, no message is made for an async job.
  if puller.free > 0 and not puller.has_passed_over and (puller.is_staying or found[1]) then
    window.puller, window.pulled_until = token, now + ASKS_AGAIN_WITHIN
  elseif window.puller == token or puller.has_passed_over then
    window.puller, window.pulled_until = nil, nil
    serve_by(window.resource, now)
  end
  return found
end
