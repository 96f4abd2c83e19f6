-- From now on, nothing that was under way can write the agent back.
--@include erased
note_erased('erased:agents', {redis.sha1hex(input.agent)}, Limit.KEEP_RETIRED)
