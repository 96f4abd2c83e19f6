-- Records how one attempt ended.
--@include finishing
return finish_job(input, input.token)
