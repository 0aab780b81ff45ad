// RUN: atoll opt --tf-optimize-loops %s | FileCheck %s

// CHECK: %[[ALL:.*]] = "tf.Exp"(%arg0) : (tensor<50x3xf32>)
// CHECK: "tf.WhileRegion"
// CHECK: %[[ROW:.*]] = "tf.GatherV2"(%[[ALL]],
// CHECK-NEXT: "tf.Mul"(%{{.*}}, %[[ROW]])
func.func @main(%x: tensor<50x3xf32>, %start: tensor<3xf32>) -> tensor<3xf32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %one = arith.constant dense<1> : tensor<i32>
  %count = arith.constant dense<50> : tensor<i32>
  %0:2 = "tf.WhileRegion"(%zero, %start) <{is_stateless = true}> ({
  ^bb0(%i: tensor<i32>, %h: tensor<3xf32>):
    %1 = "tf.Less"(%i, %count) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tf.Yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: tensor<i32>, %h: tensor<3xf32>):
    %1 = "tf.GatherV2"(%x, %i, %zero) : (tensor<50x3xf32>, tensor<i32>, tensor<i32>) -> tensor<3xf32>
    %2 = "tf.Exp"(%1) : (tensor<3xf32>) -> tensor<3xf32>
    %3 = "tf.Mul"(%h, %2) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    %4 = "tf.AddV2"(%i, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
    "tf.Yield"(%4, %3) : (tensor<i32>, tensor<3xf32>) -> ()
  }) : (tensor<i32>, tensor<3xf32>) -> (tensor<i32>, tensor<3xf32>)
  return %0#1 : tensor<3xf32>
}
