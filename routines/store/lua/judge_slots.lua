-- Records a beat's verdict on the slots from `first` to `through`, unless another's came before it.
-- `following` is the next slot, or a guess unless it `is_on_grid`.
--@include verdicts
local routine = input.routine
local first, last = span_in('deadline_slots', routine)
if first and first ~= input.first then return end
stop_watching(routine)
if not first then return end
if input.deadline and last > input.through then
  local following = math.min(input.following, last)
  set_span('deadline_slots', routine, input.is_on_grid and following or math.max(input.through + 1, first), last)
  call('ZADD', 'deadlines', digits(following + input.deadline), routine)
end
if input.verdict then record_verdict(routine, input.verdict) end
