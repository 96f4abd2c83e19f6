-- Watches slots again, from `first` to `last`, whose deadlines were lost with Redis's data.
--@include deadlines
watch_slots(input.routine, input.first, input.last, input.deadline)
call('ZADD', 'deadlines', 'LT', digits(input.first + input.deadline), input.routine)
