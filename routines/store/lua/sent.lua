-- Records what became of jobs' messages.
--@include sending
mark_sent(input.sent)
