{
  global: polydev_*;
  local: *;
};
