{
  global: polydev_plugin_v1;
  local: *;
};
