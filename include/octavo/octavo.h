#pragma once

// The whole library.
#include "octavo/bench.h"
#include "octavo/calibration.h"
#include "octavo/compare.h"
#include "octavo/convert.h"
#include "octavo/data.h"
#include "octavo/error.h"
#include "octavo/evaluate.h"
#include "octavo/finetune.h"
#include "octavo/inspect.h"
#include "octavo/model.h"
#include "octavo/quantize.h"
#include "octavo/range_ops.h"
#include "octavo/rewrite.h"
#include "octavo/session.h"
#include "octavo/target.h"
#include "octavo/tensor.h"
