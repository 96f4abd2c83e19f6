--@include audit
-- The change is already made, so noting it must not fail. Trimming first lets a script write to a full Redis.
call('LTRIM', 'audit', 0, Limit.KEEP_CHANGES - 1)
note_change(input.change)
