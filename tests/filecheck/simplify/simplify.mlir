// RUN: atoll opt --tf-simplify --split-input-file %s | FileCheck %s

// CHECK-LABEL: func @dense
// CHECK: %[[PRODUCT:.*]] = "tf.BatchMatMulV2"(%arg0, %arg1)
// CHECK-SAME: -> tensor<?x2xf32>
// CHECK-NEXT: return %[[PRODUCT]]
func.func @dense(%x: tensor<?x3xf32>, %w: tensor<3x2xf32>) -> tensor<*xf32> {
  %0 = "tf.MatMul"(%x, %w) : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<*xf32>
  %1 = "tf.ZerosLike"(%0) : (tensor<*xf32>) -> tensor<*xf32>
  %2 = "tf.Add"(%0, %1) : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xf32>
  return %2 : tensor<*xf32>
}

// -----

// A large constant that repeats one number is not written out.
// CHECK-LABEL: func @splat
// CHECK: "tf.BroadcastTo"
// CHECK-SAME: (tensor<f32>, tensor<2xi32>) -> tensor<100x100xf32>
func.func @splat() -> tensor<100x100xf32> {
  %0 = arith.constant dense<2.0> : tensor<100x100xf32>
  return %0 : tensor<100x100xf32>
}

// -----

// A value that the loop never changes is not carried, and two that stay equal are carried once.
// CHECK-LABEL: func @carried
// CHECK: %[[RESULT:.*]] = "tf.WhileRegion"(%arg0)
// CHECK: return %[[RESULT]], %[[RESULT]], %arg1
func.func @carried(%x: tensor<f32>, %limit: tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>) {
  %0:3 = "tf.WhileRegion"(%x, %x, %limit) <{is_stateless = true}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>):
    %1 = "tf.Less"(%a, %c) : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "tf.Yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %c: tensor<f32>):
    %1 = "tf.AddV2"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "tf.Yield"(%1, %1, %c) : (tensor<f32>, tensor<f32>, tensor<f32>) -> ()
  }) : (tensor<f32>, tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>, tensor<f32>)
  return %0#0, %0#1, %0#2 : tensor<f32>, tensor<f32>, tensor<f32>
}
