#include "core/catalog.h"

#include "core/learners/bayes/naive_bayes.h"
#include "core/learners/linear/online_linear.h"

namespace learnd {

const Catalog& StandardCatalog() {
  static const Catalog catalog({
      NaiveBayesEntry(),
      OnlineLinearEntry(),
  });
  return catalog;
}

}  // namespace learnd
