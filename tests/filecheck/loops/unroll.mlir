// RUN: atoll opt --tf-unroll-loops %s | FileCheck %s

// CHECK-NOT: "tf.WhileRegion"
// CHECK: "tf.Unpack"(%arg0)
// CHECK-COUNT-2: "tf.Mul"
// CHECK-NEXT: return
func.func @main(%x: tensor<2x3xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %count = arith.constant dense<2> : tensor<i32>
  %0:2 = "tf.WhileRegion"(%zero, %start) <{is_stateless = true}> ({
  ^bb0(%i: tensor<i32>, %h: tensor<3xf32>):
    %1 = "tf.Less"(%i, %count) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %h: tensor<3xf32>):
    %1 = "tf.GatherV2"(%x, %i, %zero) : (tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<3xf32>
    %2 = "tf.Exp"(%1) : (tensor<3xf32>) -> tensor<3xf32>
    %3 = "tf.Mul"(%h, %2) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    %4 = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%4, %3) : (tensor<i32>, tensor<3xf32>) -> ()
  }) : (tensor<i32>, tensor<3xf32>) -> (tensor<i32>, tensor<3xf32>)
  return %0#1 : tensor<3xf32>
}
