// How the ranks of a job, or those that hold an id, find each other: all connect to rank 0.
#ifndef POLYDEV_CORE_COLLECTIVE_RENDEZVOUS_H_
#define POLYDEV_CORE_COLLECTIVE_RENDEZVOUS_H_

#include <memory>
#include <string>
#include <string_view>
#include "core/collective/bootstrap.h"

namespace polydev::core {

// Meets the ranks that the launcher's variables describe: at POLYDEV_MASTER if that is set, and
// else at a local socket that is named after the job.
std::unique_ptr<Bootstrap> MeetByLauncher(uint64_t timeout_ns);

// Makes an id as polydev_group_new_id describes, and meets the ranks that hold such an id.
std::string NewGroupId(const char* host);
std::unique_ptr<Bootstrap> MeetById(Membership members, std::string_view id);

}  // namespace polydev::core

#endif  // POLYDEV_CORE_COLLECTIVE_RENDEZVOUS_H_
