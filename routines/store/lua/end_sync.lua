-- Keeps a sync's report. Returns false to a superseded sync.
--@include owners
if is_superseded() then return false end
call('HSET', 'sync_reports', input.sync[1], input.report)
return true
