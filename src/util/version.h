#pragma once

#define RBPROF_VERSION "0.1.0"
