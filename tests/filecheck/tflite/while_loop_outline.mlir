// RUN: atoll opt --split-input-file --tfl-while-loop-outline %s | FileCheck %s

// CHECK-LABEL: func @countdown
// CHECK: %[[LOOP:.*]]:2 = "tfl.while"(%arg0, %arg1)
// CHECK: call @tfl.while_cond
// CHECK: call @tfl.while_body
// CHECK: return %[[LOOP]]#0
// CHECK: func private @tfl.while_body
// CHECK: %[[NEXT:.*]] = tfl.sub %arg0, %arg1
// CHECK: return %[[NEXT]], %arg1
func.func @countdown(%x: tensor<i32>, %step: tensor<i32>) -> tensor<i32> {
  %0 = "tfl.while"(%x) ({
  ^bb0(%y: tensor<i32>):
    %1 = "tfl.greater"(%y, %step) : (tensor<i32>, tensor<i32>) -> tensor<i1>
    "tfl.yield"(%1) : (tensor<i1>) -> ()
  }, {
  ^bb0(%y: tensor<i32>):
    %1 = tfl.sub %y, %step : tensor<i32>
    "tfl.yield"(%1) : (tensor<i32>) -> ()
  }) : (tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}

// -----

// CHECK-LABEL: func @choose
// CHECK: call @tfl.if_then(%arg1)
// CHECK: call @tfl.if_else(%arg1)
// CHECK: func private @tfl.if_else
// CHECK-NEXT: "tfl.pseudo_const"
func.func @choose(%flag: tensor<i1>, %x: tensor<f32>) -> tensor<f32> {
  %zero = "tfl.pseudo_const"() <{value = dense<0.0> : tensor<f32>}> : () -> tensor<f32>
  %0 = "tfl.if"(%flag) ({
    "tfl.yield"(%x) : (tensor<f32>) -> ()
  }, {
    "tfl.yield"(%zero) : (tensor<f32>) -> ()
  }) : (tensor<i1>) -> tensor<f32>
  return %0 : tensor<f32>
}
