-- Deletes those of the jobs that have ended, archived or not. A row is {id, the record that takes its place or false}.
--@include forget
is_ending_heard = false
load_jobs(column(input.rows, 1))
local by_state = {}
for _, row in ipairs(input.rows) do
  local job, heir = jobs[row[1]], row[2]
  if job and not is_under_way(job) then
    by_state[job.state] = by_state[job.state] or {}
    table.insert(by_state[job.state], job.id)
    if heir then
      changed[#changed + 1], was_in[heir], scores[heir] = heir, false, heir.since
      local details = call('HGET', 'details', job.id)
      closers[#closers + 1] = details and function() commit('HSET', 'details', {heir.id, details}) end or nil
    end
  end
end
for state, ids in pairs(by_state) do
  commit('ZREM', 'unarchived', ids)
  delete_jobs(state, ids)
end
