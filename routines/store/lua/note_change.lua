--@include audit
-- The change is already made, so noting it must not fail. Trimming first lets a script write to a full Redis.
call('LTRIM', P .. 'audit', 0, 999)
note_change(input.change)
