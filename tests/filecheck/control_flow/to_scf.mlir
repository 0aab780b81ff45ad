// RUN: atoll opt --convert-tf-control-flow-to-scf --split-input-file %s | FileCheck %s

// CHECK: %extracted = tensor.extract %arg0[] : tensor<i1>
// CHECK-NEXT: scf.if %extracted -> (tensor<f32>) {
// CHECK-NEXT: scf.yield %arg1
// CHECK-NEXT: } else {
// CHECK-NEXT: scf.yield %arg2
func.func @branch(%p: tensor<i1>, %x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  %0 = "tf.IfRegion"(%p) ({
    "tf.Yield"(%x) : (tensor<f32>) -> ()
  }, {
    "tf.Yield"(%y) : (tensor<f32>) -> ()
  }) {is_stateless = true} : (tensor<i1>) -> tensor<f32>
  return %0 : tensor<f32>
}

// -----

// Every edge of this loop changes the type.
// CHECK-LABEL: @loop
// CHECK-NEXT: %0 = "tf.Cast"(%arg1) <{Truncate = false}> : (tensor<1x2xf32>) -> tensor<?x2xf32>
// CHECK-NEXT: scf.while (%arg2 = %0) : (tensor<?x2xf32>) -> tensor<*xf32>
// CHECK: scf.condition(%extracted) %{{.*}} : tensor<*xf32>
// CHECK: ^bb0(%arg2: tensor<*xf32>):
// CHECK-NEXT: %2 = "tf.Cast"(%arg2) <{Truncate = false}> : (tensor<*xf32>) -> tensor<?x?xf32>
// CHECK-NEXT: "tf.Neg"(%2)
// CHECK: scf.yield %4 : tensor<?x2xf32>
func.func @loop(%p: tensor<*xi1>, %x: tensor<1x2xf32>) -> tensor<*xf32> {
  %0 = "tf.WhileRegion"(%x) ({
  ^bb0(%y: tensor<?x2xf32>):
    "tf.Yield"(%p) : (tensor<*xi1>) -> ()
  }, {
  ^bb0(%y: tensor<?x?xf32>):
    %1 = "tf.Neg"(%y) : (tensor<?x?xf32>) -> tensor<?x?xf32>
    "tf.Yield"(%1) : (tensor<?x?xf32>) -> ()
  }) {is_stateless = true} : (tensor<1x2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}
