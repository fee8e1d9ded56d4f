{
  global: cuGetProcAddress_v2; hip*; nccl*; ze*ProcAddrTable; simulated_*;
  local: *;
};
