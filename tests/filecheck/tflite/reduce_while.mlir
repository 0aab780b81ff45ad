// RUN: atoll opt --tfl-reduce-while %s | FileCheck %s

// CHECK-LABEL: func @unread_square
// CHECK: "tfl.while"(%arg0)
// CHECK-NOT: tfl.square
func.func @unread_square(%flag: tensor<i1>, %x: tensor<f32>) -> tensor<i1> {
  %0:2 = "tfl.while"(%flag, %x) ({
  ^bb0(%on: tensor<i1>, %y: tensor<f32>):
    "tfl.yield"(%on) : (tensor<i1>) -> ()
  }, {
  ^bb0(%on: tensor<i1>, %y: tensor<f32>):
    %1 = "tfl.logical_not"(%on) : (tensor<i1>) -> tensor<i1>
    %2 = "tfl.square"(%y) : (tensor<f32>) -> tensor<f32>
    "tfl.yield"(%1, %2) : (tensor<i1>, tensor<f32>) -> ()
  }) : (tensor<i1>, tensor<f32>) -> (tensor<i1>, tensor<f32>)
  return %0#0 : tensor<i1>
}
