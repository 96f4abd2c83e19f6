-- Says why a batch that takes several scripts may not be enqueued, before any of it is.
--@include room
return why_no_room(input.needs)
