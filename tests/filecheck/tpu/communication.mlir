// RUN: atoll opt --xla-legalize-tf-communication --split-input-file --verify-diagnostics %s | atoll opt --split-input-file | FileCheck %s

// CHECK-LABEL: func @main
// CHECK-NEXT: %[[START:.*]] = mhlo.create_token
// CHECK-NEXT: %[[SENT:.*]] = "mhlo.send"(%arg0, %[[START]]){{.*}}"there_dtoh_0"
// CHECK-NEXT: %[[GOT:.*]]:2 = "mhlo.recv"(%[[SENT]]){{.*}}"back_htod_0"
// CHECK-NEXT: return %[[GOT]]#0
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = "tf._XlaHostComputeMlir"(%x) {send_key = "there", recv_key = "back"} : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

// CHECK-LABEL: func @call_in_a_loop
// CHECK: mhlo.while(%[[X:.*]] = %arg0, %[[TOKEN:.*]] = %{{.*}}) : tensor<f32>, !mhlo.token
// CHECK: mhlo.compare LT, %[[X]], %arg0
// CHECK: %[[NEXT:.*]] = func.call @report(%[[X]], %[[TOKEN]])
// CHECK-NEXT: mhlo.return %[[X]], %[[NEXT]]
// CHECK: func private @report(%arg0: tensor<f32>, %arg1: !mhlo.token) -> !mhlo.token
// CHECK: mhlo.get_tuple_element %{{.*}}[1]
// CHECK: mhlo.after_all
func.func @call_in_a_loop(%init: tensor<f32>) {
  %0 = mhlo.while(%x = %init) : tensor<f32> cond {
    %more = mhlo.compare LT, %x, %init : (tensor<f32>, tensor<f32>) -> tensor<i1>
    mhlo.return %more : tensor<i1>
  } do {
    func.call @report(%x) : (tensor<f32>) -> ()
    mhlo.return %x : tensor<f32>
  }
  return
}
func.func private @report(%x: tensor<f32>) {
  %pair = mhlo.tuple %x, %x : tuple<tensor<f32>, tensor<f32>>
  %y = mhlo.get_tuple_element %pair[1] : (tuple<tensor<f32>, tensor<f32>>) -> tensor<f32>
  "tf._XlaHostComputeMlir"(%x, %y) {send_key = "there", recv_key = "back"} : (tensor<f32>, tensor<f32>) -> ()
  return
}

// -----

func.func @no_way_for_a_token(%x: tensor<f32>) {
  "mhlo.map"() ({
    // expected-error@+1 {{inside a 'mhlo.map'}}
    "tf.XlaSendToHost"(%x) {key = "k"} : (tensor<f32>) -> ()
    mhlo.return
  }) : () -> ()
  return
}
