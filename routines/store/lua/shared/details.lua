-- The bulky part of a job's record, which `model/details.py` reads. An attempt that ends its job and has
-- nothing to add gets no row here: the job's own fields describe it.
--@include jobs
local function read_details(job)
  return decode(call('HGET', 'details', job.id)) or {}
end

-- The earlier attempts' logs give way first, then their tracebacks, then their errors.
local function write_details(job, details)
  local text, rows = cjson.encode(details), details.attempts or {}
  local function shed(holder, field)
    if #text > Limit.LARGEST_DETAILS and holder[field] then
      holder[field] = nil
      text = cjson.encode(details)
    end
  end
  for _, last in ipairs({#rows - 1, #rows}) do
    for _, field in ipairs({'log', 'traceback', 'error'}) do
      for position = 1, last do shed(rows[position], field) end
    end
  end
  shed(details, 'live')
  call('HSET', 'details', job.id, text)
end

-- `noted` is what the worker sent. If it died instead, what it last saved stands in.
local function note_attempt(job, state, error_text, noted, ended)
  local details = read_details(job)
  local rows, row = details.attempts or {}, noted or details.live or {}
  if job.is_noted then table.remove(rows) end  -- A task that was taken for lost has reported after all.
  details.arguments, details.result = row.arguments or details.arguments, row.result
  row.arguments, row.result, details.live = nil, nil, nil
  row.number, row.state, row.worker, row.error = job.attempt, state, job.worker, error_text
  row.started, row.ended = job.last_started or job.started, ended or now
  if job.last_started then row.sent = job.last_sent else row.sent = job.sent end
  row.token = not noted and job.token or nil
  if state == State.SUCCEEDED then row.step = nil end
  rows[#rows + 1] = row
  if #rows > Limit.KEEP_ATTEMPTS then
    table.remove(rows, 2)
    details.left_out = (details.left_out or 0) + 1
  end
  details.attempts = rows
  touch(job)
  job.is_noted = true
  write_details(job, details)
end

-- An attempt may report after another has taken over, as when a task's retry starts at once.
local function amend_attempt(job, token, outcome)
  local details = read_details(job)
  for _, row in ipairs(details.attempts or {}) do
    if row.token == token then
      for _, field in ipairs({'traceback', 'log', 'logged'}) do row[field] = outcome.noted[field] end
      row.error, row.token = outcome.error or row.error, nil
      return write_details(job, details)
    end
  end
end
