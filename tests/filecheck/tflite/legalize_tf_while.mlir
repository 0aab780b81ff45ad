// RUN: atoll opt --split-input-file --tfl-legalize-tf-while %s | FileCheck %s

// CHECK-LABEL: func @halve
// CHECK: "tfl.while"(%arg0) <{is_stateless = true}>
// CHECK: "tfl.yield"
// CHECK: "tf.Mul"
// CHECK: "tfl.yield"
func.func @halve(%x: tensor<f32>, %half: tensor<f32>) -> tensor<f32> {
  %0 = "tf.WhileRegion"(%x) <{is_stateless = true}> ({
  ^bb0(%y: tensor<f32>):
    %1 = "tf.Greater"(%y, %half) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "tf.Yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%y: tensor<f32>):
    %1 = "tf.Mul"(%y, %half) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "tf.Yield"(%1) : (tensor<f32>) -> ()
  }) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// CHECK-LABEL: func @by_functions
// CHECK: "tfl.while"
// CHECK: call @is_set
// CHECK: call @flip
// CHECK: func private @is_set
func.func @by_functions(%flag: tensor<i1>) -> tensor<i1> {
  %0 = "tf.While"(%flag) {cond = @is_set, body = @flip, is_stateless = true} : (tensor<i1>) -> tensor<i1>
  return %0 : tensor<i1>
}
func.func @is_set(%flag: tensor<i1>) -> tensor<i1> {
  return %flag : tensor<i1>
}
func.func @flip(%flag: tensor<i1>) -> tensor<i1> {
  %0 = "tf.LogicalNot"(%flag) : (tensor<i1>) -> tensor<i1>
  return %0 : tensor<i1>
}
