-- Notes the runs that the archive has deleted for their age.
--@include forget
for _, run in ipairs(input.runs) do keep_gist(run[1], run[2], run[3], false) end
