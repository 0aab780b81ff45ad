// RUN: atoll opt --tf-remove-unused-while-results --split-input-file %s | FileCheck %s

// CHECK: %0 = "tf.WhileRegion"(%arg0)
// CHECK-NOT: tf.Square
// CHECK: return %0 :
func.func @feeds_only_itself(%p: tensor<i1>, %x: tensor<f32>) -> tensor<i1> {
  %0:2 = "tf.WhileRegion"(%p, %x) ({
  ^bb0(%go: tensor<i1>, %y: tensor<f32>):
    "tf.Yield"(%go) : (tensor<i1>) -> ()
  }, {
  ^bb0(%go: tensor<i1>, %y: tensor<f32>):
    %1 = "tf.LogicalNot"(%go) : (tensor<i1>) -> tensor<i1>
    %2 = "tf.Square"(%y) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%1, %2) : (tensor<i1>, tensor<f32>) -> ()
  }) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>)
  return %0#0 : tensor<i1>
}

// -----

// An effect keeps what it needs, even from the step before. The condition may pass its arguments on.
// CHECK-LABEL: @needed_by_an_effect
// CHECK: "tf.WhileRegion"(%arg0, %arg1)
// CHECK: tf.Square
!var = tensor<!tf_type.resource<tensor<f32>>>
func.func @needed_by_an_effect(%p: tensor<i1>, %x: tensor<f32>, %v: !var) {
  %0:3 = "tf.WhileRegion"(%p, %x, %x) ({
  ^bb0(%go: tensor<i1>, %y: tensor<f32>, %z: tensor<f32>):
    "tf.Yield"(%go, %go, %y, %z) : (tensor<i1>, tensor<i1>, tensor<f32>, tensor<f32>) -> ()
  }, {
  ^bb0(%go: tensor<i1>, %y: tensor<f32>, %z: tensor<f32>):
    "tf.AssignVariableOp"(%v, %y) : (!var, tensor<f32>) -> ()
    %1 = "tf.Square"(%y) : (tensor<f32>) -> tensor<f32>
    "tf.Yield"(%go, %1, %1) : (tensor<i1>, tensor<f32>, tensor<f32>) -> ()
  }) : (tensor<i1>, tensor<f32>, tensor<f32>) -> (tensor<i1>, tensor<f32>, tensor<f32>)
  return
}
