// RUN: atoll opt --split-input-file --tf-decompose-optionals --tf-simplify %s | FileCheck %s

// CHECK-LABEL: @wrap_and_unwrap
// CHECK-NOT: variant
// CHECK: return
func.func @wrap_and_unwrap(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %some = "tf.OptionalFromValue"(%x) : (tensor<2xf32>) -> tensor<!tf_type.variant>
  %y = "tf.OptionalGetValue"(%some) : (tensor<!tf_type.variant>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// The branches share one result for a vector, a scalar and nothing.
// CHECK-LABEL: @three_kinds
// CHECK-NOT: variant
// CHECK: "tf.CaseRegion"
// CHECK-NOT: variant
// CHECK: return
func.func @three_kinds(%i: tensor<i32>, %x: tensor<2xf32>) -> (tensor<i32>, tensor<i1>) {
  %optional = "tf.CaseRegion"(%i) ({
    %vector = "tf.OptionalFromValue"(%x) : (tensor<2xf32>) -> tensor<!tf_type.variant>
    "tf.Yield"(%vector) : (tensor<!tf_type.variant>) -> ()
  }, {
    %none = "tf.OptionalNone"() : () -> tensor<!tf_type.variant>
    "tf.Yield"(%none) : (tensor<!tf_type.variant>) -> ()
  }, {
    %scalar = "tf.OptionalFromValue"(%i) : (tensor<i32>) -> tensor<!tf_type.variant>
    "tf.Yield"(%scalar) : (tensor<!tf_type.variant>) -> ()
  }) {is_stateless = true} : (tensor<i32>) -> tensor<!tf_type.variant>
  %value = "tf.OptionalGetValue"(%optional) : (tensor<!tf_type.variant>) -> tensor<i32>
  %present = "tf.OptionalHasValue"(%optional) : (tensor<!tf_type.variant>) -> tensor<i1>
  return %value, %present : tensor<i32>, tensor<i1>
}

// -----

// CHECK-LABEL: @at_the_boundary
// CHECK-SAME: (%[[X:.*]]: tensor<2xf32>) -> tensor<2xf32>
func.func @at_the_boundary(%optional: tensor<!tf_type.variant<tensor<2xf32>>>) -> tensor<2xf32> {
  %y = "tf.OptionalGetValue"(%optional) : (tensor<!tf_type.variant<tensor<2xf32>>>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
