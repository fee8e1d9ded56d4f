{
  global: cuGetProcAddress_v2; hip*; ze*ProcAddrTable; simulated_*;
  local: *;
};
