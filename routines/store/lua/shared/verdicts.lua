-- What a beat has found of slots that are past their deadline: see `Verdict` in `store/deadlines.py`.
--@include deadlines pings
local function record_verdict(routine, verdict)
  if verdict.excused then widen_span('excused', routine, unpack(verdict.excused)) end
  if not verdict.late then return end
  widen_span('overdue', routine, unpack(verdict.late))
  count('deadline_missed', verdict.slots)
  emit('deadline', routine, verdict.detail)
  ping_about(routine, 'fail')
end
