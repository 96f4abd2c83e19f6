-- Records a beat's verdict on the slots from `first` to `through`, unless another's came before it. `late` is the
-- first and the last of those that missed their deadline, and `following` the next slot, or a guess unless it `is_on_grid`.
--@include deadlines pings
local routine, late = input.routine, input.late
local first, last = span_in('deadline_slots', routine)
if first and first ~= input.first then return end
stop_watching(routine)
if not first then return end
if input.deadline and last > input.through then
  local following = math.min(input.following, last)
  set_span('deadline_slots', routine, input.is_on_grid and following or math.max(input.through + 1, first), last)
  call('ZADD', 'deadlines', digits(following + input.deadline), routine)
end
if late then
  local known_first, known_last = span_in('overdue', routine)
  set_span('overdue', routine, math.min(late[1], known_first or late[1]), math.max(late[2], known_last or 0))
  count('deadline_missed', input.slots)
  emit('deadline', routine, input.detail)
  ping_about(routine, 'fail')
end
