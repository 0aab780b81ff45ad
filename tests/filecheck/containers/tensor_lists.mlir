// RUN: atoll opt --split-input-file --verify-diagnostics --tf-tensor-list-ops-decomposition %s | FileCheck %s

// CHECK-LABEL: @set_and_stack
// CHECK: %[[ZEROS:.*]] = "tf.BroadcastTo"{{.*}} -> tensor<4x2xf32>
// CHECK: %[[BUFFER:.*]] = "tf.XlaDynamicUpdateSlice"(%[[ZEROS]],
// CHECK: return %[[BUFFER]]
func.func @set_and_stack(%i: tensor<i32>, %x: tensor<2xf32>) -> tensor<4x2xf32> {
  %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %four = "tf.Const"() {value = dense<4> : tensor<i32>} : () -> tensor<i32>
  %blank = "tf.TensorListReserve"(%any, %four) : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant>
  %list = "tf.TensorListSetItem"(%blank, %i, %x) : (tensor<!tf_type.variant>, tensor<i32>, tensor<2xf32>) -> tensor<!tf_type.variant>
  %rows = "tf.TensorListStack"(%list, %any) : (tensor<!tf_type.variant>, tensor<i32>) -> tensor<4x2xf32>
  return %rows : tensor<4x2xf32>
}

// -----

// A list that is pushed on has a size, which goes last through loops and calls. A public callee keeps its signature.
// CHECK-LABEL: @push_in_a_loop
// CHECK: "tf.While"{{.*}} -> (tensor<5x2xf32>, tensor<i32>, tensor<2xf32>, tensor<1xi32>)
// CHECK: call @last_tensorlist_decomposed
// CHECK: func private @more(%{{.*}}: tensor<5x2xf32>, %{{.*}}: tensor<i32>, %{{.*}}: tensor<2xf32>, %{{.*}}: tensor<1xi32>)
// CHECK: func @last(%{{.*}}: tensor<!tf_type.variant>)
// CHECK: func private @last_tensorlist_decomposed(%{{.*}}: tensor<5x2xf32>, %{{.*}}: tensor<1xi32>)
// CHECK: "tf.Slice"
func.func @push_in_a_loop(%n: tensor<i32>, %x: tensor<2xf32>) -> tensor<2xf32> {
  %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %five = "tf.Const"() {value = dense<5> : tensor<i32>} : () -> tensor<i32>
  %empty = "tf.EmptyTensorList"(%any, %five) : (tensor<i32>, tensor<i32>) -> tensor<!tf_type.variant>
  %loop:3 = "tf.While"(%empty, %n, %x) {cond = @more, body = @push, is_stateless = true} : (tensor<!tf_type.variant>, tensor<i32>, tensor<2xf32>) -> (tensor<!tf_type.variant>, tensor<i32>, tensor<2xf32>)
  %top = func.call @last(%loop#0) : (tensor<!tf_type.variant>) -> tensor<2xf32>
  return %top : tensor<2xf32>
}
func.func private @more(%list: tensor<!tf_type.variant>, %n: tensor<i32>, %x: tensor<2xf32>) -> tensor<i32> {
  return %n : tensor<i32>
}
func.func private @push(%list: tensor<!tf_type.variant>, %n: tensor<i32>, %x: tensor<2xf32>) -> (tensor<!tf_type.variant>, tensor<i32>, tensor<2xf32>) {
  %one = "tf.Const"() {value = dense<1> : tensor<i32>} : () -> tensor<i32>
  %left = "tf.Sub"(%n, %one) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %twice = "tf.AddV2"(%x, %x) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %longer = "tf.TensorListPushBack"(%list, %x) : (tensor<!tf_type.variant>, tensor<2xf32>) -> tensor<!tf_type.variant>
  return %longer, %left, %twice : tensor<!tf_type.variant>, tensor<i32>, tensor<2xf32>
}
func.func @last(%list: tensor<!tf_type.variant>) -> tensor<2xf32> {
  %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  %rest, %top = "tf.TensorListPopBack"(%list, %any) : (tensor<!tf_type.variant>, tensor<i32>) -> (tensor<!tf_type.variant>, tensor<2xf32>)
  return %top : tensor<2xf32>
}

// -----

func.func @open_length(%n: tensor<i32>) {
  %shape = "tf.Const"() {value = dense<[2]> : tensor<1xi32>} : () -> tensor<1xi32>
  // expected-error @+1 {{needs a constant bound on the number of elements}}
  %list = "tf.TensorListReserve"(%shape, %n) : (tensor<1xi32>, tensor<i32>) -> tensor<!tf_type.variant>
  return
}

// -----

func.func @open_elements(%rows: tensor<3x?xf32>) {
  %any = "tf.Const"() {value = dense<-1> : tensor<i32>} : () -> tensor<i32>
  // expected-error @+1 {{needs an element shape that is fully known}}
  %list = "tf.TensorListFromTensor"(%rows, %any) : (tensor<3x?xf32>, tensor<i32>) -> tensor<!tf_type.variant>
  return
}
