-- Saves what running attempts have noted so far. A row is {id, token, noted}.
--@include details
load_jobs(column(input.rows, 1))
for _, row in ipairs(input.rows) do
  local id, token, noted = unpack(row)
  local job = jobs[id]
  if job and (job.stopping == token or job.token == token and job.state == State.RUNNING) then
    local details = read_details(job)
    details.arguments, details.live = noted.arguments or details.arguments, noted
    noted.arguments = nil
    write_details(job, details)
  end
end
